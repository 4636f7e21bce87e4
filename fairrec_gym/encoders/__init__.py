"""Models that turn visible ratings into the user and item vectors that agents see."""
