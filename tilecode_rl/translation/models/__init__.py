"""What library functions mean. Importing a file here fills the table."""
