"""The simulator loads a design into the hardware model, runs it, and explains what happens."""
