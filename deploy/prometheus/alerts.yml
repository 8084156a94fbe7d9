groups:
  - name: prefixd
    rules:
      # A quiet quarter of an hour gives no sample, so that it cannot spoil an average.
      - record: model:prefixd_cache_hit:ratio15m
        expr: |
          sum by (model) (rate(prefixd_tokens_total{origin="client", class="cache_read"}[15m]))
            / (sum by (model) (rate(prefixd_tokens_total{origin="client", class!="output"}[15m])) > 0)

      - alert: PrefixdDown
        expr: up{job="prefixd"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: prefixd does not answer its scrape.

      - alert: PrefixdStoreFailing
        expr: sum by (instance) (rate(prefixd_store_errors_total[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The store is failing, so edits cannot be saved and history cannot be compacted.

      - alert: PrefixdStoreRefusesWrites
        expr: sum by (instance) (increase(prefixd_store_refused_writes_total{reason="full"}[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: The store is full, so history cannot be compacted. Erase data, or give the store more room.

      - alert: PrefixdTenantAtQuota
        expr: sum by (instance) (increase(prefixd_store_refused_writes_total{reason="quota"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A tenant has reached tenant_max_bytes, so its history is not compacted. The status route names it.

      - alert: PrefixdSheddingLoad
        expr: sum by (instance) (rate(prefixd_rejected_requests_total{status="503"}[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: prefixd is answering 503 itself. The code label of prefixd_rejected_requests_total says why.

      - alert: PrefixdUpstreamFailing
        expr: |
          sum by (upstream) (rate(prefixd_requests_total{origin="client", status=~"5.."}[5m]))
            / sum by (upstream) (rate(prefixd_requests_total{origin="client"}[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: More than 5% of the requests to an upstream end in a server error.

      - alert: PrefixdCircuitOpen
        expr: max by (upstream) (prefixd_circuit_state) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An upstream keeps failing, and its circuit has not closed.

      - alert: PrefixdPlannerErrors
        expr: |
          sum by (stage) (increase(prefixd_planner_errors_total[15m])) > 0
            or sum by (stage) (prefixd_planner_errors_total unless prefixd_planner_errors_total offset 15m)
        labels: {severity: warning}
        annotations:
          summary: A planning stage failed. Requests went out without it; the log has the traceback.

      - alert: PrefixdInternalErrors
        expr: sum by (instance) (increase(prefixd_internal_errors_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A request failed on a bug in prefixd. The log has the traceback.

      - alert: PrefixdCompactionBlocked
        expr: sum by (instance) (rate(prefixd_compactions_total{result="blocked"}[10m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Checkpoints cannot be saved, so conversations will reach the window uncompacted.

      - alert: PrefixdCostsMoreThanDirect
        expr: |
          sum by (model) (increase(prefixd_cost_dollars_total[1h]))
            > 1.05 * sum by (model) (increase(prefixd_direct_cost_dollars_total[1h])) + 1
          and sum by (model) (increase(prefixd_direct_cost_dollars_total[1h])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over an hour, a model cost 5% and a dollar more than the estimate for going direct.

      - alert: PrefixdPauseCoverLoses
        expr: |
          sum(increase(prefixd_pause_dollars_total{effect="cost"}[1d]))
            > 1.1 * sum(increase(prefixd_pause_dollars_total{effect="saved"}[1d])) + 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Over a day, cover for pauses cost a dollar and a tenth more than it saved. Consider --no-long-ttl, or fewer keep-warm calls.

      - alert: PrefixdCouldSaveMore
        expr: |
          sum by (kind) (
            increase(prefixd_opportunity_dollars_total{effect="saved"}[1h])
              or -increase(prefixd_opportunity_dollars_total{effect="cost"}[1h])
          ) > scalar(0.2 * sum(increase(prefixd_cost_dollars_total[1h])) + 1)
        for: 15m
        labels: {severity: info}
        annotations:
          summary: Over an hour, one remedy would have saved a dollar and a fifth of the bill. prefixd explain says what to change.

      - alert: PrefixdHitRateFell
        expr: |
          model:prefixd_cache_hit:ratio15m < 0.5 * avg_over_time(model:prefixd_cache_hit:ratio15m[6h])
          and avg_over_time(model:prefixd_cache_hit:ratio15m[6h]) > 0.3
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A model's cache hit rate is under half its usual level. Run prefixd explain.
