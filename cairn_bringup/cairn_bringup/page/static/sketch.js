// The map's points as cairn_core/sketch.py packs them: loaded piece by piece, and drawn with WebGL.

import { $ } from "./dom.js";
import { getLarge, pieceBytes } from "./link.js";
import { resize } from "./stage.js";

const [HEADER, POINT] = [48, 10]; // bytes
const VERTEX = `
  attribute vec3 place, colour; attribute float size;
  uniform mat4 eyeFromPlace; uniform vec3 lens; uniform vec2 width;
  varying vec3 tint;
  void main() {
    vec3 seen = (eyeFromPlace * vec4(place, 1.0)).xyz;
    gl_Position = vec4(lens.xy * seen.xy, seen.z - 2.0 * lens.z, seen.z);
    gl_PointSize = clamp(width.x * size / seen.z, 1.5, width.y);
    tint = colour;
  }`;
const FRAGMENT = `
  precision mediump float; varying vec3 tint;
  void main() {
    if (distance(gl_PointCoord, vec2(0.5)) > 0.55) discard;
    gl_FragColor = vec4(tint, 1.0);
  }`;

export class Sketch {
  loaded = 0;

  constructor({ tag, bytes }) {
    Object.assign(this, { tag, data: new Uint8Array(bytes) });
  }

  get count() {
    return Math.max(Math.floor((this.loaded - HEADER) / POINT), 0);
  }

  get whole() {
    return this.loaded >= this.data.length;
  }

  async loadPiece() {
    const { blob } = await getLarge(`sketch/${this.tag}?from=${this.loaded}&to=${this.loaded + Math.round(pieceBytes())}`);
    this.data.set(new Uint8Array(await blob.arrayBuffer()), this.loaded);
    this.loaded += blob.size;
    const head = [...new Float32Array(this.data.buffer, 0, HEADER / 4)];
    [this.low, this.step, this.middle, this.reach] = [head.slice(0, 3), head[3], head.slice(4, 7), head[7]];
    [this.up, this.spread] = [head.slice(8, 11), head[11]];
    this.places = new Uint16Array(this.data.buffer, HEADER);
  }

  place(index) {
    const { low, step, places } = this;
    const at = (index * POINT) / 2;
    return [low[0] + step * places[at], low[1] + step * places[at + 1], low[2] + step * places[at + 2]];
  }
}

export class Painter {
  constructor(onRestored) {
    this.gl = $("model").getContext("webgl", { antialias: false });
    // A phone takes the context away from a page in the background.
    $("model").addEventListener("webglcontextlost", (event) => event.preventDefault());
    $("model").addEventListener("webglcontextrestored", () => (this.prepare(), onRestored()));
    if (this.gl) this.prepare();
  }

  prepare() {
    const gl = this.gl;
    [this.program, this.sketch] = [gl.createProgram(), null];
    for (const [kind, source] of [[gl.VERTEX_SHADER, VERTEX], [gl.FRAGMENT_SHADER, FRAGMENT]]) {
      const shader = gl.createShader(kind);
      gl.shaderSource(shader, source);
      gl.compileShader(shader);
      gl.attachShader(this.program, shader);
    }
    gl.linkProgram(this.program);
    gl.useProgram(this.program);
    gl.enable(gl.DEPTH_TEST);
    gl.bindBuffer(gl.ARRAY_BUFFER, gl.createBuffer());
    const fields = [["place", 3, gl.UNSIGNED_SHORT, 0], ["colour", 3, gl.UNSIGNED_BYTE, 6], ["size", 1, gl.UNSIGNED_BYTE, 9]];
    for (const [name, count, type, offset] of fields) {
      const location = gl.getAttribLocation(this.program, name);
      gl.enableVertexAttribArray(location);
      gl.vertexAttribPointer(location, count, type, name === "colour", POINT, HEADER + offset);
    }
  }

  // `eyeFromMap` has three rows: right, up and ahead. `focal` is in CSS pixels.
  draw(sketch, count, eyeFromMap, focal, near) {
    const [gl, canvas, density] = [this.gl, $("model"), Math.min(devicePixelRatio, 2)];
    resize(canvas, density);
    gl.viewport(0, 0, canvas.width, canvas.height);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    if (!sketch) return;
    if (sketch !== this.sketch) {
      gl.bufferData(gl.ARRAY_BUFFER, sketch.data.length, gl.STATIC_DRAW);
      [this.sketch, this.sent] = [sketch, 0];
    }
    gl.bufferSubData(gl.ARRAY_BUFFER, this.sent, sketch.data.subarray(this.sent, sketch.loaded));
    this.sent = sketch.loaded;
    const columns = [0, 1, 2].flatMap((axis) => [...eyeFromMap.map((row) => row[axis] * sketch.step), 0]);
    const shift = eyeFromMap.map((row) => sketch.low.reduce((sum, low, axis) => sum + row[axis] * low, row[3]));
    const uniform = (name) => gl.getUniformLocation(this.program, name);
    const focalPx = focal * density;
    gl.uniformMatrix4fv(uniform("eyeFromPlace"), false, [...columns, ...shift, 1]);
    gl.uniform3f(uniform("lens"), (2 * focalPx) / canvas.width, (2 * focalPx) / canvas.height, near);
    gl.uniform2f(uniform("width"), (2 * focalPx * sketch.spread) / Math.sqrt(count) / 32, 40 * density);
    gl.drawArrays(gl.POINTS, 0, count);
  }
}
