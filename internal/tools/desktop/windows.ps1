# Answers the orders of scripted.go. Untested.
$ErrorActionPreference = 'Stop'
Add-Type -AssemblyName System.Windows.Forms, System.Drawing, UIAutomationClient, UIAutomationTypes
Add-Type -ReferencedAssemblies System.Drawing -Namespace Chela -Name User -MemberDefinition @'
[DllImport("user32")] public static extern bool SetProcessDPIAware();
[DllImport("user32")] public static extern bool SetCursorPos(int x, int y);
[DllImport("user32")] public static extern IntPtr GetForegroundWindow();
[DllImport("user32")] public static extern void SwitchToThisWindow(IntPtr w, bool restore);
[DllImport("user32")] public static extern IntPtr WindowFromPoint(System.Drawing.Point p);
[DllImport("user32")] static extern int GetWindowThreadProcessId(IntPtr w, out int id);
[DllImport("user32")] public static extern bool PostMessage(IntPtr w, int message, IntPtr a, IntPtr b);
[DllImport("user32")] public static extern void mouse_event(int flags, int x, int y, int data, IntPtr extra);
[DllImport("user32", CharSet = CharSet.Unicode)] public static extern short VkKeyScan(char c);
[DllImport("user32")] static extern int SendInput(int count, int[] input, int size);
public static int Owner(IntPtr w) { int id; GetWindowThreadProcessId(w, out id); return id; }
public static void Key(int code, int unit, int flags) {
  int at = IntPtr.Size / 4; int[] input = new int[4 + 3 * at];
  input[0] = 1; input[at] = code | unit << 16; input[at + 1] = flags | (code > 32 && code < 47 ? 1 : 0);
  if (SendInput(1, input, 4 * input.Length) == 0) throw new Exception("Windows refused the key");
}
'@
$user, $element, $all = [Chela.User], [Windows.Automation.AutomationElement], [Windows.Automation.Condition]::TrueCondition
[void]$user::SetProcessDPIAware()
$screen = [Windows.Forms.SystemInformation]::VirtualScreen
function Box($r) { @{ Min = @{ X = [int]$r.Left; Y = [int]$r.Top }; Max = @{ X = [int]$r.Right; Y = [int]$r.Bottom } } }
$utf8 = New-Object Text.UTF8Encoding $false
$orders = New-Object IO.StreamReader ([Console]::OpenStandardInput()), $utf8
$answers = New-Object IO.StreamWriter ([Console]::OpenStandardOutput()), $utf8
while ($line = $orders.ReadLine()) {
  try {
    $o = ConvertFrom-Json $line
    $value, $window = $null, [IntPtr][long]$o.Window.ID
    switch ($o.Do) {
      bounds { $value = Box $screen }
      capture {
        $image = New-Object Drawing.Bitmap $screen.Width, $screen.Height
        [Drawing.Graphics]::FromImage($image).CopyFromScreen($screen.Location, [Drawing.Point]::Empty, $screen.Size)
        $image.Save($o.Text)
      }
      windows {
        $value = @($element::RootElement.FindAll('Children', $all) | ForEach-Object Current | Where-Object { $_.Name -and $_.NativeWindowHandle -gt 0 } | ForEach-Object {
            @{ ID = $_.NativeWindowHandle; PID = $_.ProcessId; App = (Get-Process -Id $_.ProcessId).Name.ToLower(); Title = $_.Name
              Box = $(if (!$_.BoundingRectangle.IsEmpty) { Box $_.BoundingRectangle }); Active = $_.NativeWindowHandle -eq $user::GetForegroundWindow().ToInt64() } })
      }
      tree {
        $value = @($element::FromHandle($window).FindAll('Descendants', $all) | Select-Object -First 3000 | ForEach-Object {
            $c = $_.Current
            if (!$c.IsOffscreen -and !$c.BoundingRectangle.IsEmpty -and ($c.Name -or $c.IsKeyboardFocusable)) {
              @{ Role = $c.LocalizedControlType; Name = $c.Name; Box = Box $c.BoundingRectangle; Control = $c.IsKeyboardFocusable
                Value = $(if (!$c.IsPassword) { "$($_.GetCurrentPropertyValue([Windows.Automation.ValuePattern]::ValueProperty))" } else { '' }) } } })
      }
      raise { $user::SwitchToThisWindow($window, $true) }
      shut { [void]$user::PostMessage($window, 0x10, 0, 0) }
      focused { $value = $user::Owner($user::GetForegroundWindow()) }
      pointed { $value = $user::Owner($user::WindowFromPoint([Windows.Forms.Cursor]::Position)) }
      pointer { $value = [Windows.Forms.Cursor]::Position | Select-Object X, Y }
      move { [void]$user::SetCursorPos($o.At.X, $o.At.Y) }
      button {
        if ($o.Code -le 3) { $user::mouse_event((0, 2, 32, 8)[$o.Code] * $(if ($o.Down) { 1 } else { 2 }), 0, 0, 0, 0) }
        elseif ($o.Down) { $user::mouse_event((0x800, 0x800, 0x1000, 0x1000)[$o.Code - 4], 0, 0, (120, -120, -120, 120)[$o.Code - 4], 0) }
      }
      press {
        if ($o.Code -or $o.Modifiers) {
          $codes = @($o.Modifiers) + $(if ($o.Code) { $o.Code } else { $user::VkKeyScan($o.Text[0]) -band 255 })
          $codes | ForEach-Object { $user::Key($_, 0, 0) }
          [array]::Reverse($codes)
          $codes | ForEach-Object { $user::Key($_, 0, 2) }
        } else { $o.Text.ToCharArray() | ForEach-Object { $user::Key(0, [int]$_, 4); $user::Key(0, [int]$_, 6) } }
      }
    }
    $answer = @{ Value = $value }
  } catch { $answer = @{ Error = "$_" } }
  $answers.WriteLine((ConvertTo-Json $answer -Compress -Depth 6))
  $answers.Flush()
}
