import { words } from "../../words";

export const t = words({
  "Welcome to Chela": ["欢迎使用 Chela", "歡迎使用 Chela", "Chela へようこそ"],
  Model: ["模型", "模型", "モデル"],
  Persona: ["人设", "人設", "ペルソナ"],
  "Choose the model that answers you. It is tested before it is saved.": [
    "选择为你回答的模型。保存前会先测试。",
    "選擇為你回答的模型。儲存前會先測試。",
    "回答に使うモデルを選んでください。保存の前にテストします。",
  ],
  "This model was found on this machine. Keep it, or choose another.": [
    "在本机找到了这个模型。可以直接使用，也可以另选。",
    "在本機找到了這個模型。可以直接使用，也可以另選。",
    "このマシンでモデルが見つかりました。そのまま使うか、別のものを選べます。",
  ],
  "With an API key": ["使用 API 密钥", "使用 API 金鑰", "API キーを使う"],
  "On your own machines": ["在你自己的机器上", "在你自己的機器上", "自分のマシンで動かす"],
  "Coding agents on this machine": ["本机的编程智能体", "本機的程式代理", "このマシンのコーディングエージェント"],
  "A model that Chela has downloaded": ["Chela 已下载的模型", "Chela 已下載的模型", "Chela がダウンロードしたモデル"],
  "Another OpenAI-compatible server": ["其他兼容 OpenAI 的服务器", "其他相容 OpenAI 的伺服器", "その他の OpenAI 互換サーバー"],
  "Another ACP agent": ["其他 ACP 智能体", "其他 ACP 代理", "その他の ACP エージェント"],
  "With no account, chela setup in a terminal downloads a model.": [
    "没有账户？在终端运行 chela setup 即可下载模型。",
    "沒有帳戶？在終端機執行 chela setup 即可下載模型。",
    "アカウントがなくても、ターミナルの chela setup でモデルをダウンロードできます。",
  ],
  "Leave it empty to use {name}, which is set.": [
    "留空则使用已设置的 {name}。",
    "留空則使用已設定的 {name}。",
    "空欄なら設定済みの {name} を使います。",
  ],
  "Only if the server asks for one.": ["仅在服务器要求时填写。", "僅在伺服器要求時填寫。", "サーバーが求める場合のみ。"],
  "It is saved on the machine where Chela runs.": [
    "密钥只保存在运行 Chela 的机器上。",
    "金鑰只儲存在執行 Chela 的機器上。",
    "Chela が動くマシンにのみ保存されます。",
  ],
  "It uses its own sign-in and model.": ["它使用自己的登录和模型。", "它使用自己的登入與模型。", "独自のログインとモデルを使います。"],
  "Models on offer: {count}. Pick one or type its name.": [
    "可用模型：{count} 个。请选择或输入名称。",
    "可用模型：{count} 個。請選擇或輸入名稱。",
    "利用できるモデル：{count} 個。選ぶか名前を入力してください。",
  ],
  "Test and continue": ["测试并继续", "測試並繼續", "テストして次へ"],
  "Testing…": ["测试中…", "測試中…", "テスト中…"],
  Skip: ["跳过", "略過", "スキップ"],
  Continue: ["继续", "繼續", "次へ"],
  "Say who your assistant is. You can change this later under Settings.": [
    "描述你的助手。之后可在“设置”中修改。",
    "描述你的助理。之後可在「設定」中修改。",
    "アシスタントの人物像を決めましょう。あとで「設定」から変更できます。",
  ],
  Brief: ["简洁", "簡潔", "簡潔"],
  Friendly: ["亲切", "親切", "親しみやすい"],
  Thorough: ["严谨", "嚴謹", "丁寧"],
  "You are Chela, a capable personal assistant. You are direct and brief.": [
    "你是 Chela，一位能干的私人助手。你说话直接、简洁。",
    "你是 Chela，一位能幹的私人助理。你說話直接、簡潔。",
    "あなたは有能な個人アシスタントの Chela です。率直かつ簡潔に話します。",
  ],
  "You are Chela, a warm companion with a light sense of humour. You take an interest in the user's day.": [
    "你是 Chela，一位温暖又略带幽默的伙伴。你关心用户的日常。",
    "你是 Chela，一位溫暖又略帶幽默的夥伴。你關心使用者的日常。",
    "あなたは温かく、少しユーモアのある相棒の Chela です。ユーザーの日々に関心を持ちます。",
  ],
  "You are Chela, a careful researcher. You check your facts, name your sources and say when you are unsure.": [
    "你是 Chela，一位严谨的研究者。你会核实事实、注明来源，不确定时如实说明。",
    "你是 Chela，一位嚴謹的研究者。你會查證事實、註明來源，不確定時如實說明。",
    "あなたは慎重な調査役の Chela です。事実を確かめ、出典を示し、不確かなときはそう伝えます。",
  ],
  "Chat app": ["聊天应用", "聊天軟體", "チャットアプリ"],
  "If you like, talk to Chela from a chat app too.": [
    "如果愿意，也可以通过聊天应用与 Chela 对话。",
    "如果願意，也可以透過聊天軟體與 Chela 對話。",
    "必要なら、チャットアプリからも Chela と話せます。",
  ],
  "Hello! Who are you, and what can you do for me?": [
    "你好！你是谁，能为我做什么？",
    "你好！你是誰，能為我做什麼？",
    "こんにちは！あなたは誰で、何ができますか？",
  ],
});
