# Example Prometheus rules. Set the thresholds from how often the job saves.
groups:
  - name: cairn
    rules:
      - alert: CairnNothingCommits
        expr: max by (job) (cairn_commit_lag_seconds) > 900
        labels: {severity: page}
        annotations:
          summary: Saves have waited 15 minutes for a commit. Run `cairn status STORE`.
      - alert: CairnRankFailing
        expr: cairn_failing == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Rank {{ $labels.rank }} cannot save, upload or commit. Its log says why.
      - alert: CairnUnprotected
        expr: max by (job) (cairn_unprotected) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Saves are not being copied between nodes. `cairn status STORE` says why.
      - alert: CairnSkippingSaves
        expr: max by (job) (increase(cairn_skipped_saves_total[1h])) > 3
        labels: {severity: warning}
        annotations:
          summary: Saves come faster than the store takes them.
      - alert: CairnStallsTraining
        expr: max by (job) (rate(cairn_stall_seconds_total[1h])) > 0.05
        labels: {severity: warning}
        annotations:
          summary: Over 5% of the time goes to saving. Save less often, or use ModeBorrow.
