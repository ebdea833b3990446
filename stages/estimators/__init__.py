"""Where the pickles of the first release look for the estimators. Import from `rankline`."""
