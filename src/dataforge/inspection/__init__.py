"""What `inspect`, `preview` and `doctor` show."""
