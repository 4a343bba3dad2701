"""What is computed: posterior draws, evidence, MAP partitions and EM fits."""
