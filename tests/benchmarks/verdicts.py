"""The verdict's score on programs whose truth is known: python tests/benchmarks/verdicts.py [SEEDS]"""

import sys
import tempfile
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.program_verdicts import from_a_watch, from_profiles, score

if __name__ == "__main__":
    seeds = range(int(sys.argv[1]) if len(sys.argv) > 1 else 1)
    with tempfile.TemporaryDirectory() as folder:
        for source, judge in (("profile", partial(from_profiles, folder)), ("watch", from_a_watch)):
            cases = wrongs = undecideds = 0
            for seed in seeds:
                verdicts = judge(seed)
                wrong, undecided = score(verdicts)
                for word, misses in (("WRONG", wrong), ("undecided", undecided)):
                    for (name, is_leaking), summary in misses.items():
                        form = "leaking" if is_leaking else "healthy"
                        print(f"  {word}: {name}, {form}, seed {seed}: {summary}")
                cases, wrongs, undecideds = (
                    cases + len(verdicts),
                    wrongs + len(wrong),
                    undecideds + len(undecided),
                )
            print(f"{source}: {cases - wrongs - undecideds} right, {undecideds} undecided, {wrongs} wrong")
