"""The Specs panel, where a chip is edited and held against its baseline."""
