from prometheus_client.parser import text_string_to_metric_families


class Scrape:
    def __init__(self, text):
        self.text = text
        families = text_string_to_metric_families(text)
        self.samples = [sample for family in families for sample in family.samples]

    def __call__(self, name, /, **labels):
        """The sum of the series with these labels, or None if there is none."""
        values = [
            s.value for s in self.samples if s.name == name and labels.items() <= s.labels.items()
        ]
        return sum(values) if values else None

    def signals(self, **labels):
        """The signals that are active for any loop with these labels."""
        return {
            s.labels["signal"]
            for s in self.samples
            if s.name == "loopeng_loop_unhealthy" and s.value and labels.items() <= s.labels.items()
        }
