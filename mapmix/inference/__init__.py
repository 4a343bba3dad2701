"""What is computed: posterior draws, learned hyperparameters, MAP partitions and EM fits."""
