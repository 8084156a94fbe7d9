# promtool test rules alerts.test.yml
rule_files: [alerts.yml]

tests:
  - name: one missed scrape is not an outage
    interval: 1m
    input_series:
      - {series: 'up{job="prefixd", instance="a"}', values: 0x30}
      - {series: 'up{job="prefixd", instance="b"}', values: 1x27 0 1 1}
    alert_rule_test:
      - alertname: PrefixdDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: prefixd, instance: a, severity: critical}
            exp_annotations:
              summary: prefixd does not answer its scrape.

  - name: one store error is not an outage
    interval: 1m
    input_series:
      - {series: 'prefixd_store_errors_total{instance="a"}', values: 0+3x30}
      - {series: 'prefixd_store_errors_total{instance="b"}', values: 0x28 1 1}
    alert_rule_test:
      - alertname: PrefixdStoreFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: The store is failing, so edits cannot be saved and history cannot be compacted.

  - name: a full store and a full quota are told apart, and an old refusal is forgotten
    interval: 1m
    input_series:
      - {series: 'prefixd_store_refused_writes_total{instance="a", reason="full"}', values: 0x27 1 1 1}
      - {series: 'prefixd_store_refused_writes_total{instance="a", reason="quota"}', values: 0 4x29}
      - {series: 'prefixd_store_refused_writes_total{instance="b", reason="full"}', values: 0 4x29}
      - {series: 'prefixd_store_refused_writes_total{instance="b", reason="quota"}', values: 0x27 1 1 1}
    alert_rule_test:
      - alertname: PrefixdStoreRefusesWrites
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: The store is full, so history cannot be compacted. Erase data, or give the store more room.
      - alertname: PrefixdTenantAtQuota
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: b, severity: warning}
            exp_annotations:
              summary: A tenant has reached tenant_max_bytes, so its history is not compacted. The status route names it.

  - name: a caller's mistake is not load
    interval: 1m
    input_series:
      - {series: 'prefixd_rejected_requests_total{instance="a", status="503"}', values: 0+5x30}
      - {series: 'prefixd_rejected_requests_total{instance="b", status="401"}', values: 0+5x30}
    alert_rule_test:
      - alertname: PrefixdSheddingLoad
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: prefixd is answering 503 itself. The code label of prefixd_rejected_requests_total says why.

  - name: 10% of failures alert and 1% do not
    interval: 1m
    input_series:
      - {series: 'prefixd_requests_total{upstream="a", origin="client", status="200"}', values: 0+90x30}
      - {series: 'prefixd_requests_total{upstream="a", origin="client", status="529"}', values: 0+10x30}
      - {series: 'prefixd_requests_total{upstream="b", origin="client", status="200"}', values: 0+99x30}
      - {series: 'prefixd_requests_total{upstream="b", origin="client", status="500"}', values: 0+1x30}
    alert_rule_test:
      - alertname: PrefixdUpstreamFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {upstream: a, severity: critical}
            exp_annotations:
              summary: More than 5% of the requests to an upstream end in a server error.

  - name: a failed probe does not reset the alert and a recovery does
    interval: 1m
    input_series:
      - {series: 'prefixd_circuit_state{upstream="a"}', values: 2x27 1 2 2}
      - {series: 'prefixd_circuit_state{upstream="b"}', values: 2x20 0x10}
    alert_rule_test:
      - alertname: PrefixdCircuitOpen
        eval_time: 30m
        exp_alerts:
          - exp_labels: {upstream: a, severity: warning}
            exp_annotations:
              summary: An upstream keeps failing, and its circuit has not closed.

  - name: a stage's very first failure alerts and old ones do not
    interval: 1m
    input_series:
      - {series: 'prefixd_planner_errors_total{stage="a"}', values: _x25 1x5}
      - {series: 'prefixd_planner_errors_total{stage="b"}', values: 4x30}
    alert_rule_test:
      - alertname: PrefixdPlannerErrors
        eval_time: 30m
        exp_alerts:
          - exp_labels: {stage: a, severity: warning}
            exp_annotations:
              summary: A planning stage failed. Requests went out without it; the log has the traceback.

  - name: a new bug alerts and old ones do not
    interval: 1m
    input_series:
      - {series: 'prefixd_internal_errors_total{instance="a"}', values: 0x25 1x5}
      - {series: 'prefixd_internal_errors_total{instance="b"}', values: 4x30}
    alert_rule_test:
      - alertname: PrefixdInternalErrors
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: A request failed on a bug in prefixd. The log has the traceback.

  - name: only blocked compactions alert
    interval: 1m
    input_series:
      - {series: 'prefixd_compactions_total{instance="a", result="blocked"}', values: 0+1x30}
      - {series: 'prefixd_compactions_total{instance="b", result="done"}', values: 0+1x30}
    alert_rule_test:
      - alertname: PrefixdCompactionBlocked
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: Checkpoints cannot be saved, so conversations will reach the window uncompacted.

  - name: a saving and a background model do not alert
    interval: 1m
    input_series:
      - {series: 'prefixd_cost_dollars_total{model="a"}', values: 0+2x30}
      - {series: 'prefixd_direct_cost_dollars_total{model="a"}', values: 0+1x30}
      - {series: 'prefixd_cost_dollars_total{model="cheaper"}', values: 0+1x30}
      - {series: 'prefixd_direct_cost_dollars_total{model="cheaper"}', values: 0+2x30}
      - {series: 'prefixd_cost_dollars_total{model="background"}', values: 0+1x30}
      - {series: 'prefixd_direct_cost_dollars_total{model="background"}', values: 0x30}
    alert_rule_test:
      - alertname: PrefixdCostsMoreThanDirect
        eval_time: 30m
        exp_alerts:
          - exp_labels: {model: a, severity: warning}
            exp_annotations:
              summary: Over an hour, a model cost 5% and a dollar more than the estimate for going direct.

  - name: cover for pauses alerts until it has repaid its cost
    interval: 1m
    input_series:
      - {series: 'prefixd_pause_dollars_total{effect="cost"}', values: 0+0.1x150}
      - {series: 'prefixd_pause_dollars_total{effect="saved"}', values: 0x120 30x30}
    alert_rule_test:
      - alertname: PrefixdPauseCoverLoses
        eval_time: 110m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Over a day, cover for pauses cost a dollar and a tenth more than it saved. Consider --no-long-ttl, or fewer keep-warm calls.
      - alertname: PrefixdPauseCoverLoses
        eval_time: 150m

  - name: a large opportunity alerts, and one that is small or pays as much for writes does not
    interval: 1m
    input_series:
      - {series: 'prefixd_cost_dollars_total{model="a"}', values: 0+1x30}
      - {series: 'prefixd_opportunity_dollars_total{kind="rearrange", effect="saved"}', values: 0+0.5x30}
      - {series: 'prefixd_opportunity_dollars_total{kind="session", effect="saved"}', values: 0+0.1x30}
      - {series: 'prefixd_opportunity_dollars_total{kind="plan", effect="saved"}', values: 0+0.5x30}
      - {series: 'prefixd_opportunity_dollars_total{kind="plan", effect="cost"}', values: 0+0.4x30}
    alert_rule_test:
      - alertname: PrefixdCouldSaveMore
        eval_time: 30m
        exp_alerts:
          - exp_labels: {kind: rearrange, severity: info}
            exp_annotations:
              summary: Over an hour, one remedy would have saved a dollar and a fifth of the bill. prefixd explain says what to change.

  - name: a fall alerts and a steady rate does not
    interval: 1m
    input_series:
      - {series: 'prefixd_tokens_total{model="a", origin="client", class="cache_read"}', values: 0+900x120 108000x40}
      - {series: 'prefixd_tokens_total{model="a", origin="client", class="plain"}', values: 0+100x120 13000+1000x40}
      - {series: 'prefixd_tokens_total{model="b", origin="client", class="cache_read"}', values: 0+900x160}
      - {series: 'prefixd_tokens_total{model="b", origin="client", class="plain"}', values: 0+100x160}
    alert_rule_test:
      - alertname: PrefixdHitRateFell
        eval_time: 160m
        exp_alerts:
          - exp_labels: {model: a, severity: warning}
            exp_annotations:
              summary: A model's cache hit rate is under half its usual level. Run prefixd explain.
