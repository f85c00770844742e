import { Download } from "lucide-react";
import { Button, Section, useAction } from "../../ui/kit";
import { download } from "../../ui/save";
import { words } from "../../words";

const t = words({
  Backup: ["备份", "備份", "バックアップ"],
  "One file with everyone's conversations, memories and files, and the settings. It holds your keys and is not encrypted, so keep it private.": [
    "一个文件，包含所有人的对话、记忆和文件以及设置。其中有你的密钥且未加密，请妥善保管。",
    "一個檔案，包含所有人的對話、記憶與檔案，以及設定。內含你的金鑰且未加密，請妥善保管。",
    "全員の会話、メモリー、ファイルと設定を 1 つのファイルにまとめます。キーを含み、暗号化されていないため、他人に渡さないでください。",
  ],
  "To bring it back, stop Chela and run:": [
    "如需恢复，请先停止 Chela，再运行：",
    "如需還原，請先停止 Chela，再執行：",
    "復元するには、Chela を停止して次を実行します：",
  ],
  "Download a backup": ["下载备份", "下載備份", "バックアップをダウンロード"],
  "Making the backup…": ["正在备份…", "正在備份…", "バックアップを作成中…"],
});

export function Backup() {
  const backup = useAction(() => download("/api/backup"));
  return (
    <Section
      title={t("Backup")}
      actions={
        <Button icon={Download} disabled={backup.isPending} onClick={() => backup.mutate()}>
          {t(backup.isPending ? "Making the backup…" : "Download a backup")}
        </Button>
      }
    >
      <p className="soft">
        {t(
          "One file with everyone's conversations, memories and files, and the settings. It holds your keys and is not encrypted, so keep it private.",
        )}{" "}
        {t("To bring it back, stop Chela and run:")} <code>chela&nbsp;restore&nbsp;FILE</code>
      </p>
    </Section>
  );
}
