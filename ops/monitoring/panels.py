"""The few kinds of panel that the dashboards are made of."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from grafana_foundation_sdk.builders import bargauge, prometheus, stat, table, timeseries
from grafana_foundation_sdk.builders import common as options
from grafana_foundation_sdk.builders import dashboard as build
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.models import common
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from ops.monitoring.promql import Metric

FLEET, LOOP, WORKERS = "loopeng-fleet", "loopeng-loop", "loopeng-workers"
PROMETHEUS = common.DataSourceRef(type_val="prometheus", uid="loopeng")
PAGES = "${pages:text}"  # LOOPENG_URL, through grafana/provisioning/datasources
COUNT, DOLLARS, SECONDS, PERCENT = "locale", "currencyUSD", "s", "percentunit"
TIME_AGO = "dateTimeFromNow"  # takes a time in milliseconds
_SCHEMA_VERSION = 41  # Grafana 12.1's; the SDK writes a later one
_SHORT_NAMES = ("pool", "version")
_DETAILS = ("owner", "version")  # these identify no row, except in the first column

Panel = Builder[model.Panel]
Queries = Mapping[str, str]  # by legend
ValueNames = Sequence[tuple[str, str]]  # the text and the colour to show for 0, 1, 2 and so on


@dataclass(frozen=True)
class Column:
    title: str
    query: str
    unit: str = COUNT
    mapping: ValueNames = ()

    def width(self, is_sorted: bool) -> int:
        """In pixels, and no more than it needs, so that the columns of names get the rest."""
        longest = {TIME_AGO: "a few seconds ago", DOLLARS: "$0.00001"}.get(self.unit, "10,000")
        header = f"{self.title} v" if is_sorted else self.title  # with room for the arrow
        return 26 + 8 * max(map(len, (header, longest, *(text for text, _ in self.mapping))))


def dashboard(
    uid: str,
    title: str,
    since: str,
    variables: Sequence[build.QueryVariable],
    links: Sequence[build.DashboardLink],
    panels: Sequence[Panel],
) -> model.Dashboard:
    pages = (
        build.DatasourceVariable("pages")
        .type("grafana-testdata-datasource")
        .regex("/^https?:/")
        .hide(model.VariableHide.HIDE_VARIABLE)
    )
    siblings = link("Dashboards", "").type(model.DashboardLinkType.DASHBOARDS).keep_time(True)
    board = (
        build.Dashboard(title)
        .uid(uid)
        .tags(["loopeng"])
        .readonly()
        .time(f"now-{since}", "now")
        .refresh("1m")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .variables([*variables, pages])
        .links([*links, siblings.tags(["loopeng"])])
    )
    for index, panel in enumerate(panels, 1):
        panel.build().id_val = index
        panel.build().datasource = PROMETHEUS
        board.with_panel(panel)
    built = board.build()
    built.schema_version = _SCHEMA_VERSION
    return built


def variable(label: str, metric: Metric) -> build.QueryVariable:
    return (
        build.QueryVariable(label)
        .datasource(PROMETHEUS)
        .query(f"label_values({metric}, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
    )


def multi_variable(label: str, metric: Metric) -> build.QueryVariable:
    everything = model.VariableOption(text="All", value="$__all")
    return variable(label, metric).multi(True).include_all(True).all_value(".*").current(everything)


def link(title: str, url: str) -> build.DashboardLink:
    made = build.DashboardLink(title).type(model.DashboardLinkType.LINK).url(url)
    # The SDK's default hides a link in a menu, and its type does not allow None.
    made.build().placement = None  # type: ignore[assignment]
    return made


def number(
    title: str, description: str, query: str | Queries, unit: str = COUNT, empty: str = "no data"
) -> stat.Panel:
    """A panel that shows one number, or a few named numbers."""
    named = not isinstance(query, str)
    return (
        stat.Panel()
        .title(title)
        .description(description)
        .targets([target.instant() for target in _targets(query)])
        .unit(unit)
        .no_value(empty)
        .reduce_options(_last())
        .graph_mode(common.BigValueGraphMode.NONE)
        .text_mode(
            common.BigValueTextMode.VALUE_AND_NAME if named else common.BigValueTextMode.VALUE
        )
        .color_scheme(_fixed("text"))
        .span(6)
        .height(4)
    )


def words(title: str, description: str, query: str) -> stat.Panel:
    """A panel that shows a phrase, which would fill it at the size of a number."""
    return number(title, description, query).text(options.VizTextDisplayOptions().value_size(20))


def numbers(title: str, description: str, queries: Queries) -> stat.Panel:
    """A panel with a line for each number. Side by side, four names would be too small to read."""
    return (
        number(title, description, queries)
        .orientation(common.VizOrientation.HORIZONTAL)
        .text(options.VizTextDisplayOptions().title_size(14).value_size(16))
    )


def breakdown(
    title: str, description: str, counter: Metric, by: Sequence[str], unit: str, empty: str
) -> bargauge.Panel:
    """A bar gauge of a counter's growth in the time range, split by labels, largest first."""
    query = f"sort_desc({counter.in_range(', '.join(by))} > 0)"
    return (
        bargauge.Panel()
        .title(title)
        .description(description)
        .with_target(_target("A", query).instant())
        # A legend would not work here: Grafana shows none for a single bar.
        .display_name(" ".join(f"${{__field.labels.{label}}}" for label in by))
        .unit(unit)
        .min(0)
        .no_value(empty)
        .reduce_options(_last())
        .orientation(common.VizOrientation.HORIZONTAL)
        .display_mode(common.BarGaugeDisplayMode.BASIC)
        # Otherwise the names of one or two bars grow with them, and are cut off.
        .name_placement(common.BarGaugeNamePlacement.TOP)
        .text(options.VizTextDisplayOptions().title_size(13).value_size(14))
        .sizing(common.BarGaugeSizing.MANUAL)
        .min_viz_height(36)
        .max_viz_height(48)
        .color_scheme(_fixed("blue"))
        .span(8)
        .height(8)
    )


def lines(title: str, description: str, queries: Queries, unit: str = COUNT) -> timeseries.Panel:
    legend = options.VizLegendOptions().show_legend(True).placement(common.LegendPlacement.BOTTOM)
    return (
        timeseries.Panel()
        .title(title)
        .description(description)
        .targets([target.range() for target in _targets(queries)])
        .unit(unit)
        .min(0)
        .legend(legend.display_mode(common.LegendDisplayMode.LIST))
        .line_interpolation(common.LineInterpolation.STEP_BEFORE)
        .show_points(common.VisibilityMode.NEVER)
        .span(12)
        .height(8)
    )


def points(title: str, description: str, queries: Queries, unit: str) -> timeseries.Panel:
    """A graph that may have no value in most steps, so that a line alone would not show."""
    return (
        lines(title, description, queries, unit)
        .line_interpolation(common.LineInterpolation.LINEAR)
        .show_points(common.VisibilityMode.ALWAYS)
        .point_size(4)
        .no_value("none")
        .interval("1m")
        .max_data_points(100)
    )


def bars(
    title: str,
    description: str,
    queries: Queries,
    unit: str = COUNT,
    colours: Mapping[str, str] | None = None,
) -> timeseries.Panel:
    """A stacked bar chart. Each bar covers the step that starts at its timestamp."""
    nonzero = {legend: f"{query} > 0" for legend, query in queries.items()}
    panel = (
        lines(title, description, nonzero, unit)
        .draw_style(common.GraphDrawStyle.BARS)
        .bar_alignment(common.BarAlignment.AFTER)
        .fill_opacity(80)
        .stacking(options.StackingConfig().mode(common.StackingMode.NORMAL).group("A"))
        .no_value("none")
        .interval("1m")
        .max_data_points(100)
    )
    for legend, colour in (colours or {}).items():
        panel.override_by_name(legend, _properties({"color": _fixed(colour).build()}))
    return panel


def series_table(
    title: str, description: str, rows: str, labels: Mapping[str, str], columns: Sequence[Column]
) -> table.Panel:
    """A table with a row for each series of `rows`, sorted by the first column, descending."""
    targets: list[prometheus.Dataquery] = []
    names, (first, *others) = dict(labels), labels
    same = f"on ({', '.join([first, *(label for label in others if label not in _DETAILS)])})"
    for column in columns:
        # Every column returns a value for every row, so that Grafana can merge them by labels.
        query = f"({column.query}) + {same} group_right 0 * {rows} or NaN * {rows}"
        ref = chr(ord("A") + len(targets))
        targets.append(_target(ref, query).instant().format(PromQueryFormat.TABLE))
        names[f"Value #{ref}"] = column.title
    panel = _table(title, description, targets, names, columns[0].title)
    for label in others:
        if label in _SHORT_NAMES:
            panel.override_by_name(labels[label], _properties({"custom.width": 110}))
    for column in columns:
        mappings = [*value_mappings(column.mapping), _dash_for_no_value()]
        properties: dict[str, object] = {"unit": column.unit, "mappings": mappings}
        width = column.width(is_sorted=column is columns[0])
        properties |= {"custom.width": width, "custom.filterable": bool(column.mapping)}
        if column.mapping:
            properties["custom.cellOptions"] = {"type": "color-text"}
        panel.override_by_name(column.title, _properties(properties))
    return panel


def firing_alerts(description: str, matcher: str) -> table.Panel:
    """A table of the alerts that Prometheus has found, newest first."""
    own = f'alertname=~"Loopeng.+", {matcher}'
    firing = (
        f'ALERTS_FOR_STATE{{{own}}} and ignoring (alertstate) ALERTS{{{own}, alertstate="firing"}}'
    )
    subjects = ("repo", "loop", "worker", "pool", "provider", "host", "name", "period", "rollout")
    about = f'label_join({firing}, "about", " ", {", ".join(map(json.dumps, subjects))})'
    query = f"1000 * max by (alertname, about, owner, severity) ({about})"
    names = {"alertname": "Alert", "about": "About", "owner": "Owner", "severity": "Severity"}
    target = _target("A", query).instant().format(PromQueryFormat.TABLE)
    panel = (
        _table("Firing alerts", description, [target], names | {"Value": "Since"}, "Since")
        .override_by_name("Since", _properties({"unit": TIME_AGO}))
        .height(7)
    )
    for column, width in {"Alert": 270, "Owner": 160, "Severity": 110, "Since": 160}.items():
        panel.override_by_name(column, _properties({"custom.width": width}))
    return link_column(panel, "Alert", "Runbook", f"{PAGES}/runbooks/${{__data.fields.Alert}}")


def _table(
    title: str,
    description: str,
    targets: Sequence[prometheus.Dataquery],
    names: Mapping[str, str],
    sort_by: str,
) -> table.Panel:
    arrangement = {
        "excludeByName": {"Time": True},
        "indexByName": {name: index for index, name in enumerate(names)},
        "renameByName": names,
    }
    return (
        table.Panel()
        .title(title)
        .description(description)
        .targets([*targets])
        .with_transformation(model.DataTransformerConfig(id_val="merge", options={}))
        .with_transformation(model.DataTransformerConfig(id_val="organize", options=arrangement))
        .sort_by([options.TableSortByFieldState().display_name(sort_by).desc(True)])
        .filterable(True)
        .min_width(90)
        .span(24)
    )


def link_column(panel: table.Panel, column: str, title: str, url: str) -> table.Panel:
    return panel.override_by_name(column, _properties({"links": [{"title": title, "url": url}]}))


def value_mappings(mapping: ValueNames) -> list[model.ValueMapping]:
    """Mappings that show names for values. A value may have up to 0.5 added, to break ties."""
    return [
        model.RangeMap(
            options=model.DashboardRangeMapOptions(
                from_val=value, to=value + 0.5, result=model.ValueMappingResult(text, colour)
            )
        )
        for value, (text, colour) in enumerate(mapping)
    ]


def _dash_for_no_value() -> model.ValueMapping:
    return model.SpecialValueMap(
        options=model.DashboardSpecialValueMapOptions(
            match=model.SpecialValueMatch.NULL_AND_NAN, result=model.ValueMappingResult("-")
        )
    )


def _target(ref: str, query: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().ref_id(ref).datasource(PROMETHEUS).expr(query)


def _targets(queries: str | Queries) -> list[prometheus.Dataquery]:
    if isinstance(queries, str):
        return [_target("A", queries)]
    return [
        _target(chr(ord("A") + index), query).legend_format(legend)
        for index, (legend, query) in enumerate(queries.items())
    ]


def _last() -> options.ReduceDataOptions:
    return options.ReduceDataOptions().calcs(["lastNotNull"])


def _fixed(colour: str) -> build.FieldColor:
    return build.FieldColor().mode(model.FieldColorModeId.FIXED).fixed_color(colour)


def _properties(values: Mapping[str, object]) -> list[model.DynamicConfigValue]:
    return [model.DynamicConfigValue(id_val=name, value=value) for name, value in values.items()]
