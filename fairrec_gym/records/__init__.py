"""What is stored: its formats, their migrations, digests of code, and safe writing."""
