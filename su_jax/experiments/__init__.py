"""The tables and figures of the SU paper, as declarations over ordinary runs."""
