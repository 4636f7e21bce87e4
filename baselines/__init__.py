"""What a new algorithm has to beat: heuristics, bandits, the paper's rivals, and SB3's stock algorithms."""
