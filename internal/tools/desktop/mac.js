// Answers the orders of scripted.go. It needs the Accessibility and Screen Recording permissions. Untested.
ObjC.import("Cocoa");
const system = Application("System Events");
const box = (x, y, w, h) => ({ Min: { X: Math.round(x), Y: Math.round(y) }, Max: { X: Math.round(x + w), Y: Math.round(y + h) } });
const owner = (o) => system.processes.whose({ unixId: o.Window.PID })[0];
const windowOf = (o) => owner(o).windows().find((w) => w.name() === o.Window.Title) || owner(o).windows[0];
const where = () => $.CGEventGetLocation($.CGEventCreate(null));
const onScreen = () => ObjC.deepUnwrap(ObjC.castRefToObject($.CGWindowListCopyWindowInfo(17, 0)));
const frame = (w) => box(w.kCGWindowBounds.X, w.kCGWindowBounds.Y, w.kCGWindowBounds.Width, w.kCGWindowBounds.Height);
let held = 0;
let clicks = 0;
const orders = {
  bounds: () => box(0, 0, $.CGDisplayPixelsWide($.CGMainDisplayID()), $.CGDisplayPixelsHigh($.CGMainDisplayID())),
  capture: (o) => void $.NSTask.launchedTaskWithLaunchPathArguments("/usr/sbin/screencapture", ["-x", "-m", o.Text]).waitUntilExit,
  windows: () =>
    onScreen()
      .filter((w) => w.kCGWindowLayer === 0)
      .map((w, i) => ({ ID: w.kCGWindowNumber, PID: w.kCGWindowOwnerPID, App: w.kCGWindowOwnerName.toLowerCase(), Title: w.kCGWindowName || "", Box: frame(w), Active: i === 0 })),
  tree: (o) =>
    windowOf(o)
      .entireContents()
      .slice(0, 400)
      .map((e) => e.properties())
      .filter((p) => p.position && p.size && p.subrole !== "AXSecureTextField" && (p.name || p.value))
      .map((p) => ({ Role: p.roleDescription, Name: p.name || "", Value: String(p.value ?? "").slice(0, 4000), Box: box(...p.position, ...p.size), Control: p.role !== "AXStaticText" })),
  raise(o) {
    owner(o).frontmost = true;
    windowOf(o).actions.AXRaise.perform();
  },
  shut: (o) => void windowOf(o).buttons.whose({ subrole: "AXCloseButton" })[0].click(),
  focused: () => system.processes.whose({ frontmost: true })[0].unixId(),
  pointed() {
    const { x, y } = where();
    const holds = (b) => x >= b.Min.X && x < b.Max.X && y >= b.Min.Y && y < b.Max.Y;
    return onScreen().find((w) => [0, 3, 8, 101].includes(w.kCGWindowLayer) && holds(frame(w)))?.kCGWindowOwnerPID;
  },
  pointer: () => ({ X: Math.round(where().x), Y: Math.round(where().y) }),
  move(o) {
    $.CGEventPost(0, $.CGEventCreateMouseEvent(null, [5, 6, 27, 7][held], { x: o.At.X, y: o.At.Y }, [0, 0, 2, 1][held]));
    delay(0.02);
  },
  button(o) {
    if (o.Code > 3) {
      const by = o.Code % 2 ? -3 : 3;
      if (o.Down) $.CGEventPost(0, $.CGEventCreateScrollWheelEvent2(null, 1, 2, o.Code < 6 ? by : 0, o.Code < 6 ? 0 : by, 0));
      return;
    }
    held = o.Down ? o.Code : 0;
    const event = $.CGEventCreateMouseEvent(null, [0, 1, 25, 3][o.Code] + (o.Down ? 0 : 1), where(), [0, 0, 2, 1][o.Code]);
    $.CGEventSetIntegerValueField(event, 1, o.Down ? ++clicks : clicks);
    $.CGEventPost(0, event);
  },
  press(o) {
    const using = o.Modifiers.map((code) => ({ 55: "command down", 56: "shift down", 58: "option down", 59: "control down" })[code]);
    if (o.Code) return void system.keyCode(o.Code, { using });
    if (using.length || o.Text.charCodeAt(0) < 128) return void system.keystroke(o.Text, { using });
    ObjC.bindFunction("CGEventKeyboardSetUnicodeString", ["void", ["void *", "unsigned long", "void *"]]);
    for (const down of [true, false]) {
      const event = $.CGEventCreateKeyboardEvent(null, 0, down);
      $.CGEventKeyboardSetUnicodeString(event, o.Text.length, $(o.Text).dataUsingEncoding($.NSUTF16LittleEndianStringEncoding).bytes);
      $.CGEventPost(0, event);
    }
  },
};
for (let data; Number((data = $.NSFileHandle.fileHandleWithStandardInput.availableData).length) > 0; ) {
  let answer;
  try {
    const order = JSON.parse($.NSString.alloc.initWithDataEncoding(data, $.NSUTF8StringEncoding).js);
    answer = { Value: orders[order.Do](order) };
  } catch (e) {
    answer = { Error: `${e}; Chela needs Accessibility and Screen Recording under System Settings, Privacy & Security` };
  }
  $.NSFileHandle.fileHandleWithStandardOutput.writeData($(`${JSON.stringify(answer)}\n`).dataUsingEncoding($.NSUTF8StringEncoding));
}
