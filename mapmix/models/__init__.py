"""What is assumed: component families, partition priors and covariance structures."""
