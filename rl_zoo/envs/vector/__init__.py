"""Vector envs, and the vec wrappers above them."""
