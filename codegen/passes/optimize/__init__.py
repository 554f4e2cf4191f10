"""The rewrites of `--optimize`. They are imported only under that flag."""
