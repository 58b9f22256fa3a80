"""Turn a user's file into a model. Each format has a module or a folder."""
