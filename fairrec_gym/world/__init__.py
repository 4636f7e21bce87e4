"""Everything that is fitted once and then frozen."""
