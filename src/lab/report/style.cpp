// Blue and orange stay apart under every common colour blindness, and no meaning rests on colour alone.
#include "lab/report/html.h"

namespace stridewise::report {

std::string_view style_sheet() {
  return R"css(
:root { color-scheme: light dark; --page: #f4f5f7; --card: #fff; --ink: #191e26; --soft: #566070;
  --rule: #dde1e7; --wash: #f1f3f6; --main: #0b62b8; --tint: #e9f2fc; --mark: #b85400; --plain: #8791a0 }
@media screen and (prefers-color-scheme: dark) {
  :root { --page: #0f1217; --card: #181c23; --ink: #e7eaef; --soft: #a2abb9; --rule: #303743; --wash: #212731;
    --main: #6cb4ff; --tint: #172a41; --mark: #ffab5c; --plain: #7b8595 }
}
* { box-sizing: border-box; print-color-adjust: exact; -webkit-print-color-adjust: exact }
body { margin: 0 auto; padding: 28px 20px; max-width: 1060px; background: var(--page); color: var(--ink);
  font: 15px/1.5 system-ui, "Segoe UI", Roboto, "Liberation Sans", sans-serif; overflow-wrap: anywhere }
h1 { margin: 0; font-size: 26px; line-height: 1.25 }
h2 { margin: 0 0 10px; font-size: 18px }
h3 { margin: 14px 0 4px; font-size: 13px; color: var(--soft); font-weight: 600 }
p { margin: 8px 0 }
code, pre { font: 0.88em/1.5 ui-monospace, Menlo, Consolas, "Liberation Mono", monospace }
code, td, dd { unicode-bidi: isolate }
pre { margin: 0; padding: 9px 12px; border-radius: 6px; background: var(--wash); white-space: pre-wrap;
  user-select: all }
ul { margin: 12px 0 0; padding-left: 20px; color: var(--soft); font-size: 13.5px }
.brand { margin: 0 0 2px; color: var(--main); font-size: 12px; font-weight: 700; letter-spacing: .08em;
  text-transform: uppercase }
.facts { display: flex; flex-wrap: wrap; gap: 2px 22px; margin: 8px 0 0; font-size: 13.5px }
.facts div { display: flex; gap: 6px }
.facts dt { color: var(--soft); white-space: nowrap }
dd { margin: 0 }
section { min-width: 0; margin-top: 16px; padding: 18px 22px; border: 1px solid var(--rule); border-radius: 10px;
  background: var(--card); break-inside: avoid }
#recommendation { border-top: 4px solid var(--main) }
.pair { display: grid; grid-template-columns: 1fr 1fr; gap: 0 16px }
main > .pair > :last-child:nth-child(odd) { grid-column: 1 / -1 }
main > .pair > :last-child:nth-child(odd) svg { max-width: 560px; margin: auto }
.verdict { font-size: 17px }
.tiles { display: grid; grid-template-columns: repeat(auto-fit, minmax(135px, 1fr)); gap: 10px; margin: 14px 0 }
.tiles div { padding: 10px 14px; border-radius: 8px; background: var(--tint) }
.tiles dt, .tiles small { display: block; color: var(--soft); font-size: 12.5px; font-weight: 400 }
.tiles dd { font-size: 25px; font-weight: 700; line-height: 1.25 }
.caption, footer { color: var(--soft); font-size: 13px }
footer { margin-top: 16px }
.estimate { margin-top: 14px; padding: 10px 14px; border: 2px solid var(--mark); border-radius: 8px }
.scroll { overflow-x: auto }
table { width: 100%; border-collapse: collapse; font-size: 13.5px; font-variant-numeric: tabular-nums }
th { color: var(--soft); font-size: 12.5px; font-weight: 600; text-align: left; vertical-align: bottom }
th, td { padding: 4px 8px; border-bottom: 1px solid var(--rule); overflow-wrap: break-word }
td { max-width: 26em }
tr { break-inside: avoid }
.number { text-align: right; white-space: nowrap }
.order { white-space: nowrap }
.order span, .soft { color: var(--soft) }
tr.first td { background: var(--tint); font-weight: 600 }
.plot { width: 24%; min-width: 130px }
.track { position: relative; height: 14px }
.track i { position: absolute; top: 6px; height: 2px; background: var(--plain) }
.track i.one { top: -8px; width: 0; height: 30px; border-left: 1px dashed var(--plain); background: none }
.track i.dot { top: 2px; width: 10px; height: 10px; margin-left: -5px; border: 2px solid var(--plain);
  border-radius: 50%; background: var(--card) }
.track.best i:not(.one) { border-color: var(--main); background: var(--main) }
.bar { height: 12px; border-radius: 2px; background: var(--main) }
#operations .plot { width: 36%; min-width: 60px }
svg { display: block; width: 100%; height: auto; font-size: 12px; font-variant-numeric: tabular-nums }
svg text { fill: var(--soft) }
svg .label { fill: var(--ink); font-weight: 600; paint-order: stroke; stroke: var(--card); stroke-width: 3px }
svg .grid { stroke: var(--rule) }
svg .roof, svg .trend { fill: none; stroke: var(--ink); stroke-width: 1.5 }
svg .trend { stroke: var(--main) }
svg .limit { fill: none; stroke: var(--mark); stroke-width: 1.5; stroke-dasharray: 5 4 }
svg .other { fill: var(--plain); opacity: .55 }
svg .main { fill: var(--main) }
svg .chosen { fill: var(--mark); stroke: var(--card) }
svg .barred { fill: none; stroke: var(--plain); stroke-width: 1.5 }
svg .faint { fill: none; stroke: var(--plain); stroke-width: 1; opacity: .7 }
svg.heat { margin: auto }
.heat .blank { fill: var(--wash) }
.heat .cell { font-size: 10.5px; text-anchor: middle; pointer-events: none }
.heat .on-dark { fill: #fff }
.heat .on-light { fill: #10131a }
.heat .title, .heat .lead { fill: var(--ink); font-weight: 600 }
.heat .ring { fill: none; stroke: var(--ink); stroke-width: 2.5 }
@media screen and (max-width: 760px) {
  body { padding: 16px 10px }
  section { padding: 14px 12px }
  .pair { grid-template-columns: 1fr }
  .tiles dd { font-size: 21px }
}
@page { margin: 12mm }
@media print {
  body { padding: 0; max-width: none; background: #fff; font-size: 12px }
  section { padding: 10px 12px; margin-top: 10px }
  table, .caption, ul { font-size: 10.5px }
  th, td { padding: 2px 5px }
  .scroll { overflow: visible }
  svg.heat { min-width: 0 !important; max-height: 420px }
  h1 { font-size: 20px }
  h2, .verdict { margin-bottom: 4px; font-size: 14px }
  h3 { margin: 6px 0 2px; font-size: 10.5px }
  pre { padding: 4px 8px }
  .facts, .tiles dt, .tiles small { font-size: 10.5px }
  .tiles { grid-template-columns: repeat(auto-fit, minmax(110px, 1fr)); margin: 6px 0 }
  .tiles div { padding: 5px 10px }
  .tiles dd { font-size: 16px }
}
)css";
}

}  // namespace stridewise::report
