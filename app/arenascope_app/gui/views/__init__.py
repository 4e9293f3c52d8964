"""The tabs that explain memory: Peak, Scaling, Fit and Compare."""
