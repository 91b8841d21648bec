"""The implementation of each command: load the input, call the lower layers, write the output."""
