"""DeepPot-SE and its relatives: se_e2_a, se_e2_r, se_e3, DPA-1, and hybrids."""
