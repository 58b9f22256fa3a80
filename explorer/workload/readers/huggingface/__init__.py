"""Read a Hugging Face config, from a file or from the Hub."""
