---
# Example rules for Prometheus, on what `checkup` and `watch --against` export with --prometheus.
groups:
  - name: seqscan
    rules:
      - alert: VolumeNotFit
        expr: seqscan_fit == 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.volume }} on {{ $labels.label }} is not fit for PostgreSQL"

      # A checkup that cannot tell exports no seqscan_fit, which must not pass for good news.
      - alert: VolumeFitnessUnknown
        expr: seqscan_complete{command="checkup"} unless seqscan_fit
        labels:
          severity: info
        annotations:
          summary: "The checkup of {{ $labels.volume }} on {{ $labels.label }} could not tell whether it is fit"

      # This is the share from which `watch` itself says so.
      - alert: VolumeAtItsCap
        expr: seqscan_at_cap_ratio >= 0.01
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.volume }} on {{ $labels.label }} was at its cap for
            {{ $value | humanizePercentage }} of the last watch
