"""A run in sentences, which are the same in the window, the terminal and the reports."""
