"""What trains a TD agent: its arrays, one compiled step, the loops, and saving."""
