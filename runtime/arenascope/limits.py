"""Bounds on what a model may ask for. Each is far above real models, and stops a damaged file early."""

MAX_NODES = 1_000_000
"""Nodes in a model, with subgraphs and expanded functions counted."""

MAX_NESTING = 24
"""Subgraphs and function calls inside one another. Protobuf itself stops at about 30 graphs."""

MAX_RANK = 32
"""Axes of one tensor. numpy stops at 64, and some operators double the rank on the way."""

MAX_LOOP_TRIPS = 100_000
"""Iterations of one Loop or Scan."""

MAX_STEPS = 2_000_000
"""Steps in one run, with loops unrolled."""

SEARCH_SECONDS = 10
"""Processor time for a search that nobody asked for: for defaults, for why sizes are refused, for a hint."""

MAX_FOLDED_BYTES = 2 << 30
"""One constant that is computed on the host from other constants."""
