"""What can be shown of a control program for all its arguments, without running the model."""
