"""What a posterior says about new rows."""
