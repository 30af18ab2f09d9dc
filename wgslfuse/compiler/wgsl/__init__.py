"""Writing WGSL: what every kernel family is built on."""
