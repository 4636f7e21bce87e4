"""`launcher`, and the prior and beliefs that it shares with Launch's rules."""
