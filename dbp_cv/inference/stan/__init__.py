"""CmdStan: installation, compilation and the sampler call."""
