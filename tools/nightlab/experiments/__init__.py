"""The types of experiment, each behind the interface in `base`. Only `machine` calls them."""
