"""A file for each way in which datasets are stored. `table` lists them."""
