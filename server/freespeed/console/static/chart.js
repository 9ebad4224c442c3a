// A strip chart of the last samples. Where samples are missing, the lines have a gap.

export const CHART_SECONDS = 30;
const GAP_SECONDS = 1.5;
const MARGIN = { left: 40, right: 14, top: 8, bottom: 20 };

/** `ticks` rise from 0 to the top of the chart; each of `lines` is {field, colour, dashed}. */
export function drawChart(canvas, samples, now, { ticks, unit = "", lines }) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const style = getComputedStyle(canvas);
  const colour = (name) => style.getPropertyValue(`--${name}`);
  const right = width - MARGIN.right;
  const bottom = height - MARGIN.bottom;
  const x = (time) => right - ((now - time) / CHART_SECONDS) * (right - MARGIN.left);
  const y = (value) => bottom - (value / ticks.at(-1)) * (bottom - MARGIN.top);

  pen.font = `12px ${style.fontFamily}`;
  pen.textBaseline = "middle";
  pen.textAlign = "right";
  for (const tick of ticks) {
    pen.fillStyle = colour("line");
    pen.fillRect(MARGIN.left, Math.round(y(tick)), right - MARGIN.left, 1);
    pen.fillStyle = colour("muted");
    pen.fillText(`${tick}${unit}`, MARGIN.left - 8, y(tick));
  }
  pen.textAlign = "center";
  for (let ago = 0; ago <= CHART_SECONDS; ago += 10) {
    pen.fillText(ago ? `−${ago} s` : "now", x(now - ago), height - 6);
  }

  for (const line of lines) {
    pen.beginPath();
    samples.forEach((sample, index) => {
      const joined = index && sample.time - samples[index - 1].time < GAP_SECONDS;
      pen[joined ? "lineTo" : "moveTo"](x(sample.time), y(sample[line.field]));
    });
    pen.strokeStyle = colour(line.colour);
    pen.lineWidth = line.dashed ? 1.5 : 2.5;
    pen.lineJoin = "round";
    pen.setLineDash(line.dashed ? [6, 4] : []);
    pen.stroke();
  }
}
