"""Reading CSV files as spreadsheets save them."""
