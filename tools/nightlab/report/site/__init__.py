"""The public site: a static page, and the files that it reads."""
