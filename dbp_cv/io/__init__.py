"""Reading and writing of tables: delimited text, workbooks, Parquet and data frames."""
