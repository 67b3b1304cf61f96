"""Daily station records: readers, quality control and the layout that they share."""
