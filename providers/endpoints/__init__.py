"""How vendors and clouds serve a dialect: at which path, with which credential, and in which wrapping."""
