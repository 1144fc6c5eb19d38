"""The names, limits and errors that every layer shares. FORMAT.json is generated from them."""
