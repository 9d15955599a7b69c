"""Function words, which say nothing of a document's topic.

One language's function word is another's noun (die, war, son, car), so a list applies only to a corpus that uses it.
"""

from collections.abc import Iterable
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import stopwordsiso
from scipy import sparse

from gpuclust.text.terms import count_terms, folded

_EVERYWHERE = ("en", "zh")
_ENOUGH = 3  # function words, for a document to show a language
_LEAST_SHARE = 0.01  # of the documents, for a language to count as used

# The Stopwords ISO lists of these languages hold nouns too (interest, Jahr, trabajo, governo).
_OWN_LISTS = {
    "en": """about above across after afterwards again against all almost alone along already also although always am
        among amongst an and another any anybody anyhow anyone anything anyway anywhere are aren around as at be became
        because become becomes becoming been before behind being below beside besides between beyond both but by can
        cannot could couldn did didn do does doesn doing don done dont down due during each eg eight either else
        elsewhere enough etc even ever every everybody everyone everything everywhere except few first five for former
        four from further get gets getting give go goes going got had hadn has hasn have haven having he hence her here
        hers herself him himself his how however ie if im in indeed into is isn it its itself just last latter least
        less like ll made make makes many may me meanwhile might more moreover most mostly mr mrs ms much must my myself
        namely neither never nevertheless next nine no nobody none nor not nothing now nowhere of off often on once one
        only onto or other others otherwise our ours ourselves out over own per perhaps please put rather re said same
        say says see seem seemed seems seven several shall she should shouldn since six so some somebody somehow someone
        something sometime sometimes somewhere still such take ten than that the their theirs them themselves then there
        thereby therefore these they third this those though three through throughout thus to together too toward
        towards two under unless until up upon us ve very via was wasn we well were weren what whatever when whenever
        where whereas whereby wherever whether which while who whoever whole whom whose why will with within without won
        would wouldn yet you your yours yourself yourselves http https www""",
    "zh": """我们 你们 他们 她们 它们 自己 大家 这个 那个 这些 那些 这样 那样 这种 那种 这里 那里 这么
        那么 这是 什么 怎么 怎样 如何 为什么 哪些 一个 一些 一种 一样 一直 一定 一般 一下 没有 不是 不能 不会
        不要 就是 还是 只是 也是 都是 而是 但是 可是 不过 然而 而且 并且 以及 或者 因为 所以 因此 由于 如果
        虽然 即使 只要 只有 无论 不仅 对于 关于 为了 通过 根据 按照 随着 除了 作为 可以 可能 能够 应该 已经
        正在 曾经 还有 其中 其他 其它 另外 此外 同时 然后 之后 之前 以后 以前 之间 以上 以下 目前 现在 时候
        非常 十分 比较 很多 许多 有些 所有 任何 进行 表示 认为 其实 甚至 当然 是否 等等 我們 你們 他們 她們
        這個 那個 這些 這樣 這種 這裡 什麼 怎麼 一個 一種 沒有 還是 還有 因為 由於 雖然 對於 關於 為了 應該
        已經 然後 之後 以後 現在 時候 進行 認為""",
    "nl": """de het een en van dat die dit deze op te in is was waren ben bent zijn zal zou zullen voor niet geen aan er
        ook als bij maar om dan nog naar uit wordt worden werd heeft heb hebben had kan kunnen moet wil ik je jij hij
        zij ze we wij jullie mij me mijn hem haar hun ons onze uw zich met door over tot tegen zonder onder na of want
        omdat dus wel al nu toen hier daar wat wie waar hoe zo heel erg veel meer alle alles iets niets toch""",
    "fr": """le la les un une des du de et ou où mais donc or ni car que qui quoi dont ce cet cette ces cela ça il elle
        ils elles je tu on nous vous me te se moi toi eux son sa ses leur leurs mon ma mes ton ta tes notre nos votre
        vos ne pas plus rien est es suis sommes êtes sont été être était étaient sera serait ai as avons avez avoir ont
        avait eu fait faire peut dans sur sous avec sans par pour chez vers au aux en lui qu très trop bien aussi comme
        si quand comment pourquoi parce alors encore déjà tout tous toute toutes même autre après avant depuis entre""",
    "de": """der die das den dem des ein eine einer einen einem eines kein keine und oder aber auch nicht nichts ist bin
        bist sind war waren wird werden wurde wurden würde hat habe haben hatte hatten sein seine seinen seiner ich du
        er sie es wir ihr ihre ihren ihnen ihm ihn man mich mir dich dir uns euch mein meine meinen meinem meiner unser
        unsere sich von vom zu zum zur im in ins am an auf aus bei beim mit nach für über unter vor durch gegen ohne um
        bis seit als wie wenn weil dass daß ob da dann denn doch noch nur schon sehr so mehr immer wieder hier dort
        jetzt was wer wo warum alle alles diese dieser dieses diesem diesen kann können muss soll will""",
    "it": """il lo la le gli un uno una di del dello della dei degli delle dell che chi cui non sono sei siamo era erano
        essere ho hai ha abbiamo hanno avere aveva al allo alla ai agli alle all in nel nello nella nei nelle nell con
        su sul sulla sui per tra fra da dal dalla dai anche più molto ma ed se come quando dove perché poi già ancora io
        tu lui lei noi voi loro mi ti si ci vi ne mio mia suo sua suoi sue nostro questo questa questi queste quello
        quella tutto tutti può""",
    "pt": """os as um uma uns umas de do da dos das em no na nos nas num numa ao aos à às por pelo pela para com sem
        sobre entre até que quem qual se não mas ou nem como quando onde porque mais muito já ainda também só eu tu ele
        ela nós eles elas você vocês me te lhe meu minha seu sua seus suas nosso nossa este esta esse essa isso isto
        aquele são sou ser foi foram era está estão estou estava tem têm tenho ter tinha há pode todo todos toda""",
    "ru": """не ни на что как это по но из за от до для же бы ли то так все всё он она оно они мы вы ты его её ее их ему
        ей им них него меня мне нас нам вас вам себя мой моя мои наш ваш свой свои был была было были быть будет есть
        или если когда где почему уже ещё еще только также тоже даже при про под над без после через между этот эта эти
        этого этом этой тот того том который которая которые может можно очень чтобы потому со во об да нет вот там""",
    "es": """el la lo los las un una uno unos unas de del al en por para con sin sobre entre desde hasta que qué quien
        cual como cómo cuando donde porque pero si sí no ni más muy ya también aunque yo tú él ella ellos ellas nosotros
        usted me te se nos le les mi mis tu tus su sus nuestro nuestra es son soy era fue fueron ser sido está están
        estoy estaba he ha han hemos había hay tiene tienen tengo puede este esta estos estas esto ese esa eso todo
        todos toda otro otra""",
}

_ADDED = {
    "zh": " ".join([*(word for word in stopwordsiso.stopwords("zh") if len(word) == 1), *"這個們為對從與說沒還讓"]),
    "ja": """あり ありま ありました ありません いました いません ください しょう しました しません すごく そして
        ちょっと でした できま できません とても ないで なかった なります ました ません みたい 場合 思い
        思う""",
    "ko": """같은 같습니다 것은 것을 것이 것입니다 경우 너무 대한 대해 되는 됩니다 많이 매우 모든 않는 않습니다
        않아요 없는 없습니다 없어요 위한 위해 이는 이를 입니다 있는 있습니다 있어요 저는 정말 통해 하고 하는
        합니다 해요 했습니다""",
    "th": "ไม่มี ไม่ใช่ ผม ฉัน ดิฉัน คุณ ครับ ค่ะ คะ นะ มัน พวก",
}
_UNFIT = {"ms"}  # a list of frequent words in the news; Indonesian serves for Malay

# A text of these and function words alone, such as "No comment", is no answer.
_FILLERS = {
    "en": """add additional answer applicable comes comment comments complaints concerns fine good great idea idk issue
        issues know mind moment na nil nope null ok okay opinion particular prefer problem problems questions really
        remarks right suggestions sure thank thanks think time unknown unsure yes""",
    "zh": "不知 知道 清楚 意见 问题 暂无 暂时 谢谢",
    "de": "ahnung angabe danke gut keine kommentar nein nichts probleme weiß",
    "fr": "aucun aucune avis commentaire idée merci non problème rien sais signaler",
    "es": "aplica bien comentario comentarios gracias nada ninguno ningún problema problemas sé",
    "ru": "знаю комментариев нет проблем спасибо хорошо",
    "ja": "なし 特に 無し コメント 問題 大丈夫",
    "th": "ขอบคุณ ความ คิด เห็น ทราบ ปัญหา ไม่มี",
}
NON_ANSWERS = " ".join(_FILLERS.values()).split()
_LONGEST_NON_ANSWER = 60  # characters


def function_words(words: pa.Array, presence: sparse.csr_matrix) -> np.ndarray:
    """Which of `words` are function words of a language that the documents, the rows of `presence`, use."""
    languages, lists = zip(*_lists().items(), strict=True)
    listed = np.column_stack([is_among(words, own) for own in lists])
    # A few short words in plain Latin letters turn up in any language, by chance.
    evidence = np.where(pc.string_is_ascii(words), 1, _ENOUGH).astype(np.float32)
    hits = (presence @ sparse.csr_matrix(listed).multiply(evidence[:, None]).tocsr()).toarray()
    # Related languages share words, so the one that accounts for most documents takes them before the next is sought.
    fits = hits >= np.maximum(_ENOUGH, 0.7 * hits.max(axis=1, keepdims=True))
    used = [languages.index(language) for language in _EVERYWHERE]
    fits = fits[~fits[:, used].any(axis=1)]
    while (votes := fits.sum(axis=0)).max() > _LEAST_SHARE * len(hits):
        used.append(int(votes.argmax()))
        fits = fits[~fits[:, used[-1]]]
    return np.asarray(listed[:, used].any(axis=1))


def are_non_answers(texts: Iterable[str]) -> np.ndarray:
    """Which texts hold only one language's fillers and function words. "Car" is no French function word alone."""
    words = count_terms([text if len(text) <= _LONGEST_NON_ANSWER else "long" for text in texts])
    found = np.zeros(words.counts.shape[0], bool)
    for language, listed in _FILLERS.items():
        is_filler = is_among(words.terms, listed.split())
        is_other = ~is_filler & ~is_among(words.terms, _lists()[language])
        found |= (words.counts @ is_other == 0) & ((words.counts @ is_filler > 0) | (language in _EVERYWHERE))
    return found


def is_among(words: pa.Array, listed: pa.Array | list[str]) -> np.ndarray:
    return pc.is_in(words, folded(pa.array(listed, pa.large_string()))).to_numpy(zero_copy_only=False)


@cache
def _lists() -> dict[str, list[str]]:
    lists = {language: list(stopwordsiso.stopwords(language)) for language in sorted(stopwordsiso.langs() - _UNFIT)}
    lists |= {language: words.split() for language, words in _OWN_LISTS.items()}
    return {language: words + _ADDED.get(language, "").split() for language, words in lists.items()}
