"""absl flags and messages. JAX is imported only once the flags are known to be good."""
