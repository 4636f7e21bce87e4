"""The PPOs that rank candidates by `RankerPolicy`, which keeps the path that saved models name."""
