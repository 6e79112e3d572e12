"""From audio packets to samples: counting, the clock, decoding, trimming and resampling."""
