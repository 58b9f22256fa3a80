"""One Qt-free state object, and the views that listen to it. No view calls another."""
