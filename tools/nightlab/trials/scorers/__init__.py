"""From what a trial left behind to its scores, where it does not report them itself."""
